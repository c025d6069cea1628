"""Where tasks run, and with how much memory."""
