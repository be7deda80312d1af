"""The Review page's parts. A reviewer's own page is timeline/review.js."""
