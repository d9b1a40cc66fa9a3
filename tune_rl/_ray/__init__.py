"""Every use of Ray's private names. Each has a test that runs real Ray."""
