"""What enters the conversation besides replies and results: messages, skills, notices, jobs' results."""
