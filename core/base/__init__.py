"""What every floor may use: plain data, pure rules, the protocol, and the operating system."""
