"""An observer's navigation track: correcting errors in its fixes, and locating its sensors."""
