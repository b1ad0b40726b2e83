resource "random_integer" "n" {
  min = 1
  max = 9
}

output "all" { value = { "a\"b" = random_integer.n.result } }
