terraform {
  encryption {
method "aes_gcm" "main" { keys = { encryption_key = [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1], decryption_key = [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1] } }
state {

method = method.aes_gcm.main
}
plan {

method = method.aes_gcm.main
}

  }
}
