"""The front end for editors: version 1 of the Agent Client Protocol.

The official SDK takes three times as long to import as Clew takes to start, so the messages are written
here. In the tests, the SDK's client drives them and its types check each one.
"""
