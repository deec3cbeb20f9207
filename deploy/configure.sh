#!/bin/sh
# Writes .env and private/ beside compose.yaml, with new secrets. It never replaces them.
set -eu
cd "$(dirname "$0")"
fail() {
    echo "error: $1" >&2
    exit 1
}

[ $# = 2 ] || fail "Use: configure.sh tasks.example.org 'smtp+tls://user:password@mail.example.org:587'"
host=$(printf %s "$1" | tr '[:upper:]' '[:lower:]')
host=${host#https://}
host=${host%/}
case $host in
'' | *[!a-z0-9.-]*) fail "Expected only the site's host name, such as tasks.example.org." ;;
*[a-z]*) alt_name=DNS:$host ;;
*) alt_name=IP:$host ;;
esac
case $2 in
*[\'[:space:]]*) fail "In the mail server's URL, write a quote as %27 and a space as %20." ;;
*://*) ;;
*) fail "Expected a mail server URL such as smtp+tls://user:password@host:587." ;;
esac
[ ! -e .env ] || fail "$PWD/.env exists, and contains the database's password. Edit it instead."
command -v openssl >/dev/null || fail "Install openssl, then run this again."

generate_secret() { openssl rand -hex 24; }
compute_sha256() { printf %s "$1" | openssl dgst -sha256 -r | cut -d' ' -f1; }
site_password=$(generate_secret)
worker_password=$(generate_secret)

# Redis runs as another user, so its files are world-readable, inside a directory with mode 700.
umask 077
mkdir -p private
chmod 700 private
umask 022
mkdir -p private/redis private/proxy
openssl_output=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 3650 -subj /CN=blindrun-broker \
    -addext "subjectAltName=$alt_name" -addext keyUsage=digitalSignature,keyCertSign \
    -keyout private/redis/broker.key -out private/redis/broker.crt 2>&1) || fail "$openssl_output"
chmod 644 private/redis/broker.key
cat >private/redis/users.acl <<END
user default off
user site on #$(compute_sha256 "$site_password") ~* &* +@all -@admin -@dangerous
user worker on #$(compute_sha256 "$worker_password") ~wake.* ~_kombu.*.wake.* -@all +auth +hello +ping +select +@transaction +brpop +llen +del +sadd
END

umask 077
while IFS= read -r line; do
    case $line in
    SITE_HOST=) line=$line$host ;;
    BLINDRUN_EMAIL_URL=) line="$line'$2'" ;;
    REDIS_SITE_PASSWORD=) line=$line$site_password ;;
    [A-Z]*=) line=$line$(generate_secret) ;;
    esac
    printf '%s\n' "$line"
done <env.example >.env

cat >private/worker.env <<END
BLINDRUN_SITE_URL=https://$host
BLINDRUN_BROKER_URL='rediss://worker:$worker_password@$host:6380/0?ssl_cert_reqs=required&ssl_ca_certs=/etc/blindrun/broker.crt'
BLINDRUN_WORKER_TOKEN=
WORKER_OPTIONS=
END

echo "Wrote $PWD/.env. Start the site with: docker compose up --detach --build"
echo "Each worker needs private/worker.env, with its own token, and private/redis/broker.crt."
