"""Actions that change how ranks work together, priced by the replay across ranks."""
