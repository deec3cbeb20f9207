"""The site's HTML pages: views, forms and URL patterns."""
