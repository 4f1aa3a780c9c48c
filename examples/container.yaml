# An image behind a port mapping. It needs Mesos agents with the Docker containerizer: the local
# cluster of `berth dev` runs no containers.
name: nginx
instances: 3
image: nginxinc/nginx-unprivileged:1.27-alpine # tasks do not run as root
network: bridge
ports:
  - {name: http, container: 8080}
resources: {cpus: 0.25, mem: 128MiB}
placement: {rack_sensitive: true, agents: separate}
health: {http: /, port: http}
budget: {max_unavailable: 1, max_surge: 1}
labels: {team: web}
