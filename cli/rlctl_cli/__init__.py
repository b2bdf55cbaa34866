"""The rlctl command. Its Python names are private."""
