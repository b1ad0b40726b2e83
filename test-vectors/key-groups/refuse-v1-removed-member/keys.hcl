key_provider "pbkdf2" "second" {
  passphrase    = "a made-up passphrase for second"
  iterations    = 200000
  hash_function = "sha256"
}
