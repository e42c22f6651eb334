"""Images and PDFs on their way into a result."""
