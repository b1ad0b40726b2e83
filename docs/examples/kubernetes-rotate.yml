# A rotation in four pods. The image holds tofucrypt and, in /infra, the root modules.
apiVersion: batch/v1
kind: Job
metadata:
  name: rotate-states
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 4
  template:
    spec:
      restartPolicy: Never
      # On SIGTERM, tofucrypt finishes the files that it has started, and releases their locks.
      terminationGracePeriodSeconds: 120
      containers:
        - name: rotate
          image: registry.example.com/infra-with-tofucrypt:1
          workingDir: /infra
          envFrom:
            - secretRef: { name: state-keys }
          command:
            - sh
            - -c
            - exec tofucrypt rotate --yes --json --lock-timeout 10m --shard "$((JOB_COMPLETION_INDEX + 1))/4"
