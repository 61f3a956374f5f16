use std::future::ready;

use acp_agent::Transport;
use constant_time_eq::constant_time_eq;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::{StatusCode, header::AUTHORIZATION};
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Error, Message};
use tokio_tungstenite::{WebSocketStream, accept_hdr_async, connect_async_with_config};

/// One text message of the socket is one message of the protocol.
fn transport<S>(socket: WebSocketStream<S>) -> Transport
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let (sink, stream) = socket.split();
    let incoming = stream
        .take_while(|message| ready(message.is_ok()))
        .filter_map(|message| match message {
            Ok(Message::Text(text)) => ready(Some(text.to_string())),
            _ => ready(None),
        });
    let outgoing = sink.with(|line: String| ready(Ok::<_, Error>(Message::text(line))));
    Transport::lines(incoming, outgoing)
}

/// The agent's end, for `Server::serve`. It refuses a client that lacks the token.
pub async fn accept(stream: TcpStream, token: &str) -> Result<Transport, Error> {
    stream.set_nodelay(true)?;
    let wanted = format!("Bearer {token}");
    let check = |request: &Request, response: Response| {
        let given = request.headers().get(AUTHORIZATION);
        if given.is_some_and(|given| constant_time_eq(given.as_bytes(), wanted.as_bytes())) {
            return Ok(response);
        }
        let mut refusal = ErrorResponse::new(None);
        *refusal.status_mut() = StatusCode::UNAUTHORIZED;
        Err(refusal)
    };
    Ok(transport(accept_hdr_async(stream, check).await?))
}

/// The client's end, for `Connector::connect`.
pub async fn connect(url: &str, token: &str) -> Result<Transport, Error> {
    let request = ClientRequestBuilder::new(url.parse()?)
        .with_header("Authorization", format!("Bearer {token}"));
    let no_delay = true;
    let (socket, _) = connect_async_with_config(request, None, no_delay).await?;
    Ok(transport(socket))
}
