"""HTTP code that all routes share: middleware, errors, uploads, polling and caching."""
