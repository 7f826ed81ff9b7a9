"""The boundary that all entry points share: it turns arguments into clean values or errors."""
