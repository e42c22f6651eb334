"""Claims that the user agreed to something, wanted it or said it.

`claims` finds the stances that a summary gives them, and `quotations` the words. `record` holds both against
their own `messages`.
"""
