package main

# Without this rule, the policy passes on empty input, which is what it gets when the command before it fails.
deny contains "the input is not a plan: use tofucrypt show --format plan-json" if not input.planned_values

deny contains message if {
	some resource in input.resource_changes
	resource.type == "aws_security_group"
	some rule in resource.change.after.ingress
	"0.0.0.0/0" in rule.cidr_blocks
	message := sprintf("%s opens port %d to the internet", [resource.address, rule.from_port])
}

# A replacement has two actions, so this rule lets it pass.
deny contains message if {
	some resource in input.resource_changes
	resource.change.actions == ["delete"]
	message := sprintf("%s would be destroyed", [resource.address])
}
