"""Number types, and quantizing to them."""
