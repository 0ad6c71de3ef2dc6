"""Turn positioned words into Markdown, whether they come from a PDF or from OCR."""
