//! Reads a PROXY header of version 1 or 2, and not a byte more: what follows may belong to TLS.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use ppp::{v1, v2};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

const V1_START: &[u8] = b"PROXY ";
const V1_MAX_BYTES: usize = 107;
/// The part that ends with the length of the rest.
const V2_FIXED_BYTES: usize = 16;

/// The client's address, or `None` if the proxy names none, as in a check of its own.
pub(super) async fn read_source(socket: &mut TcpStream) -> io::Result<Option<SocketAddr>> {
    let mut header = Vec::new();
    read_more(socket, &mut header, V1_START.len()).await?;
    if header == V1_START {
        read_v1(socket, header).await
    } else if v2::PROTOCOL_PREFIX.starts_with(&header) {
        read_v2(socket, header).await
    } else {
        Err(invalid("there is none, though the address is in proxy-protocol-from"))
    }
}

async fn read_v1(socket: &mut TcpStream, mut header: Vec<u8>) -> io::Result<Option<SocketAddr>> {
    while !header.ends_with(b"\n") && header.len() < V1_MAX_BYTES {
        let ahead = &mut [0; V1_MAX_BYTES][header.len()..];
        let arrived = socket.peek(ahead).await?;
        let line_end = ahead.iter().position(|&byte| byte == b'\n').map(|index| index + 1);
        // At the end of input, asking for one byte gives the error.
        read_more(socket, &mut header, line_end.unwrap_or(arrived.max(1))).await?;
    }
    // The parser slices the text next to a carriage return, which must not be inside a character.
    if !header.is_ascii() || !header.ends_with(b"\r\n") {
        return Err(invalid("it is not a short line of ASCII"));
    }
    Ok(match v1::Header::try_from(&header[..]).map_err(invalid)?.addresses {
        v1::Addresses::Tcp4(ends) => Some((ends.source_address, ends.source_port).into()),
        v1::Addresses::Tcp6(ends) => Some((ends.source_address.to_canonical(), ends.source_port).into()),
        v1::Addresses::Unknown => None,
    })
}

async fn read_v2(socket: &mut TcpStream, mut header: Vec<u8>) -> io::Result<Option<SocketAddr>> {
    read_more(socket, &mut header, V2_FIXED_BYTES - V1_START.len()).await?;
    if let Err(v2::ParseError::Partial(_, rest_bytes)) = v2::Header::try_from(&header[..]) {
        read_more(socket, &mut header, rest_bytes).await?;
    }
    let header = v2::Header::try_from(&header[..]).map_err(invalid)?;
    Ok(match header.addresses {
        _ if header.command == v2::Command::Local => None,
        v2::Addresses::IPv4(ends) => Some((ends.source_address, ends.source_port).into()),
        v2::Addresses::IPv6(ends) => Some((ends.source_address.to_canonical(), ends.source_port).into()),
        v2::Addresses::Unix(_) | v2::Addresses::Unspecified => None,
    })
}

async fn read_more(socket: &mut TcpStream, header: &mut Vec<u8>, bytes: usize) -> io::Result<()> {
    let start = header.len();
    header.resize(start + bytes, 0);
    socket.read_exact(&mut header[start..]).await.map(drop)
}

fn invalid(problem: impl std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("bad PROXY header: {problem}"))
}
