- id: tofucrypt
  name: States and plans are encrypted
  description: Refuses a commit that holds a plaintext state or plan. It needs tofucrypt on PATH, and no key.
  language: system
  # After --, a file whose name starts with a dash is not taken for a flag.
  entry: tofucrypt audit --no-keys --
  files: '\.tfstate(\.\d+)?(\.backup)?$|(^|[./])tfplan$'
  # One run reads files in parallel, and gives one report.
  require_serial: true
