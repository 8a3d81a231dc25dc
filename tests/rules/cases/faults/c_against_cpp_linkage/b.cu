int tile_span() { return 4; }
