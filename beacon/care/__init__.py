"""Looking after stored data: retention, erasure, key rotation and the rights of database roles."""
