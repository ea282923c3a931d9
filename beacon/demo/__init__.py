"""`beacon demo`: the whole system on throwaway servers, and a tour that checks what it shows."""
