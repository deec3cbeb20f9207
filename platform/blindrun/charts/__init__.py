"""SVG charts. Presentation attributes style an exported file, and CSS classes let a page's theme override them."""
