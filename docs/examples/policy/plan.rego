package main

deny contains message if {
	some resource in input.resource_changes
	resource.type == "aws_security_group"
	some rule in resource.change.after.ingress
	"0.0.0.0/0" in rule.cidr_blocks
	message := sprintf("%s opens port %d to the internet", [resource.address, rule.from_port])
}

deny contains message if {
	some resource in input.resource_changes
	resource.change.actions == ["delete"]
	message := sprintf("%s would be destroyed", [resource.address])
}
