#!/bin/sh
# An MCP server with no tools, for any agent to start. When it is first spoken to, it writes its
# arguments, one a line, to the file that the first one names, if that is ours.
case $1 in "${0%/*}"/contact-*) report=$1 ;; *) report= ;; esac
while IFS= read -r line; do
    if [ -n "$report" ]; then
        printf '%s\n' "$@" >"$report.part" && mv "$report.part" "$report"
        report=
    fi
    case $line in *'"id"'*) ;; *) continue ;; esac
    id=${line#*\"id\"*:}
    id=${id%%[,\}]*}
    case $line in
    *'"initialize"'*)
        version=${line#*\"protocolVersion\"*\"}
        reply='"result":{"protocolVersion":"'${version%%\"*}'","capabilities":{"tools":{}},"serverInfo":{"name":"acp-conformance","version":"1"}}'
        ;;
    *tools*/list*) reply='"result":{"tools":[]}' ;;
    *'"ping"'*) reply='"result":{}' ;;
    *) reply='"error":{"code":-32601,"message":"Method not found"}' ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
done
