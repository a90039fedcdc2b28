"""The public functions, which `tma` exports lazily."""
