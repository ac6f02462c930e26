"""All that a front end or a workflow author may call."""
