int width() { return 4; }
