"""How often the diagnosis finds a planted fault, and how close its estimate is."""
