class StackError(Exception):
    """A failure that the operator must fix. The message is one sentence that says how."""
