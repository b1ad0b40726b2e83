key_provider "pbkdf2" "third" {
  passphrase    = "a made-up passphrase for first"
  iterations    = 200000
  hash_function = "sha256"
}
