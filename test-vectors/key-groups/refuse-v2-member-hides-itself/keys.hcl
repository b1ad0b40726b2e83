key_provider "pbkdf2" "first" {
  passphrase    = "a made-up passphrase for first"
  iterations    = 200000
  hash_function = "sha256"
}
key_provider "pbkdf2" "second" {
  passphrase    = "a made-up passphrase for second"
  iterations    = 200000
  hash_function = "sha256"
}
recovery "officer" {
  age = "age1xtkrns8e5h9lctdrljke4lsszvprey5kw9zkdh9dhywte4kfeetqcws3ug"
}
