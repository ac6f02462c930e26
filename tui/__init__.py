"""What people see. These modules are internal."""
