"""From the answers of a build system to a `Project`: its translation units and links, with their conditions."""
