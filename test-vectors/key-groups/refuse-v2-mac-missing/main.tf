terraform {
  encryption {
    key_provider "external" "main" {
      command = ["tofucrypt", "key-group", "keys.hcl"]
    }
    method "aes_gcm" "main" {
      keys = key_provider.external.main
    }
    state {
      method = method.aes_gcm.main
    }
    plan {
      method = method.aes_gcm.main
    }
  }
}
