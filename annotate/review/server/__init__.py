"""The web server behind the page: a thin layer over the desk."""
