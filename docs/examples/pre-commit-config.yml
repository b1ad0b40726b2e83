# For .pre-commit-config.yaml: refuses a commit that holds a plaintext state or plan. It needs tofucrypt on PATH.
repos:
  - repo: https://github.com/OWNER/tofucrypt
    rev: v0.1.0
    hooks:
      - id: tofucrypt
