"""Servers of the user's own: finding out what one holds, and noticing when it cuts a prompt."""
