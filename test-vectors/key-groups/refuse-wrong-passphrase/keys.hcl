key_provider "pbkdf2" "first" {
  passphrase    = "a made-up passphrase for another"
  iterations    = 200000
  hash_function = "sha256"
}
