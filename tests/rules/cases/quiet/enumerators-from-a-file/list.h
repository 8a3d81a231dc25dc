red, green
