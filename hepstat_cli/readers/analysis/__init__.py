"""An analysis in one file: the configuration of cabinetry, with additions."""
