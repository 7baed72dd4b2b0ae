"""The report page, and charts as SVG."""
