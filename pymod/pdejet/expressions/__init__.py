"""The grammar of terms: their parts, and how they are parsed, differentiated and printed. Nothing here needs torch."""
