"""The operating system: processes, sockets, files and running git."""
