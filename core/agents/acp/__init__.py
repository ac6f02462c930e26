"""Any agent that speaks the Agent Client Protocol. Our client is a process of its own, supervised with the agent."""
