"""The devices that a user can name."""
