void added();
