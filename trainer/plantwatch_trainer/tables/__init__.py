"""Reading files as plants export them."""
