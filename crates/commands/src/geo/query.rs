//! Reads the arguments of the geo commands, above all those of a search.

use keyspace::ZsetRef;

use super::area::{Area, Shape};
use super::sphere::Point;
use super::{cell, position};
use crate::error::printable;
use crate::parse::parse_f64;
use crate::prelude::*;

pub(super) fn parse_point(longitude: &[u8], latitude: &[u8]) -> Result<Point, CommandError> {
    let point @ Point { longitude, latitude } =
        Point { longitude: parse_f64(longitude)?, latitude: parse_f64(latitude)? };
    if !cell::is_on_map(point) {
        return Err(format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}").into());
    }
    Ok(point)
}

pub(super) fn parse_unit_m(arg: &[u8]) -> Result<f64, CommandError> {
    let units = [("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)];
    Ok(meaning_of(arg, units).ok_or("ERR unsupported unit provided. please use M, KM, FT, MI")?)
}

fn parse_length(arg: &[u8], name: &str) -> Result<f64, CommandError> {
    parse_f64(arg).map_err(|_| format!("ERR need numeric {name}").into())
}

/// A shape, and the unit that it was given in.
fn parse_circle(radius: &[u8], unit: &[u8]) -> Result<(Shape, f64), CommandError> {
    let radius = parse_length(radius, "radius")?;
    if radius < 0.0 {
        return Err("ERR radius cannot be negative".into());
    }
    parse_unit_m(unit).map(|unit_m| (Shape::Circle { radius_m: radius * unit_m }, unit_m))
}

fn parse_box(width: &[u8], height: &[u8], unit: &[u8]) -> Result<(Shape, f64), CommandError> {
    let (width, height) = (parse_length(width, "width")?, parse_length(height, "height")?);
    if width < 0.0 || height < 0.0 {
        return Err("ERR height or width cannot be negative".into());
    }
    let unit_m = parse_unit_m(unit)?;
    Ok((Shape::Box { half_width_m: width * unit_m / 2.0, half_height_m: height * unit_m / 2.0 }, unit_m))
}

/// The keys of `GEORADIUS` and `GEORADIUSBYMEMBER`: the index, and the last destination.
pub(super) fn radius_keys(args: &[&[u8]], visit: &mut dyn FnMut(usize)) {
    let (mut options, mut destination) = (5..args.len(), None);
    while let Some(at) = options.next() {
        if is(args[at], "store") || is(args[at], "storedist") {
            destination = options.next().or(destination);
        }
    }
    [1].into_iter().chain(destination).for_each(visit);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// `GEORADIUS`
    AroundPoint,
    /// `GEORADIUSBYMEMBER`
    AroundMember,
    /// `GEOSEARCH`, where options give the area.
    Search,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    NearestFirst,
    FarthestFirst,
}

#[derive(Default)]
pub(super) struct Query<'a> {
    /// A member of a missing index has no position.
    center: Option<Point>,
    shape: Option<(Shape, f64)>,
    from_member: bool,
    pub(super) order: Option<Order>,
    pub(super) count: Option<usize>,
    /// The first `count` points that are found will do.
    pub(super) any: bool,
    pub(super) with_distance: bool,
    pub(super) with_score: bool,
    pub(super) with_point: bool,
    pub(super) destination: Option<&'a [u8]>,
    pub(super) stores_distance: bool,
}

impl<'a> Query<'a> {
    pub(super) fn parse(
        args: &[&'a [u8]],
        form: Form,
        writes: bool,
        index: ZsetRef<'_>,
    ) -> Result<Self, CommandError> {
        let mut query = Self::default();
        let mut options = match form {
            Form::AroundPoint => {
                query.center = Some(parse_point(args[2], args[3])?);
                query.shape = Some(parse_circle(args[4], args[5])?);
                &args[6..]
            }
            Form::AroundMember => {
                query.center_on(index, args[2])?;
                query.shape = query.center.map(|_| parse_circle(args[3], args[4])).transpose()?;
                &args[5..]
            }
            Form::Search => {
                query.destination = writes.then_some(args[1]);
                &args[2 + usize::from(writes)..]
            }
        };
        while let [option, rest @ ..] = options {
            options = query.read_option(option, rest, form, writes, index)?;
        }
        query.check(form, args[0])?;
        if query.count.is_some() && !query.any {
            query.order.get_or_insert(Order::NearestFirst);
        }
        Ok(query)
    }

    /// The area and its unit. A search of an index that exists has both.
    pub(super) fn area(&self) -> Option<(Area, f64)> {
        self.center.zip(self.shape).map(|(center, (shape, unit_m))| (Area::new(center, shape), unit_m))
    }

    /// How many things the reply tells of each member.
    pub(super) fn details(&self) -> usize {
        usize::from(self.with_distance) + usize::from(self.with_score) + usize::from(self.with_point)
    }

    fn center_on(&mut self, index: ZsetRef<'_>, member: &[u8]) -> Outcome {
        self.from_member = true;
        self.center = position(index, member);
        if self.center.is_none() && !index.is_empty() {
            return Err("ERR could not decode requested zset member".into());
        }
        Ok(())
    }

    /// Returns what follows the option's arguments.
    fn read_option<'b>(
        &mut self,
        option: &[u8],
        rest: &'b [&'a [u8]],
        form: Form,
        writes: bool,
        index: ZsetRef<'_>,
    ) -> Result<&'b [&'a [u8]], CommandError> {
        let is_search = form == Form::Search;
        let is_box = self.shape.map(|(shape, _)| matches!(shape, Shape::Box { .. }));
        let from_point = self.center.is_some() && !self.from_member;
        let mut after = rest;
        match rest {
            _ if is(option, "withdist") => self.with_distance = true,
            _ if is(option, "withhash") => self.with_score = true,
            _ if is(option, "withcoord") => self.with_point = true,
            _ if is(option, "any") => self.any = true,
            _ if is(option, "asc") => self.order = Some(Order::NearestFirst),
            _ if is(option, "desc") => self.order = Some(Order::FarthestFirst),
            [count, rest @ ..] if is(option, "count") => {
                let count = usize::try_from(parse_i64(count)?).ok().filter(|&count| count > 0);
                (self.count, after) = (Some(count.ok_or("ERR COUNT must be > 0")?), rest);
            }
            [key, rest @ ..] if writes && !is_search && (is(option, "store") || is(option, "storedist")) => {
                (self.destination, self.stores_distance, after) = (Some(*key), is(option, "storedist"), rest);
            }
            _ if !is_search => return Err(CommandError::Syntax),
            _ if writes && is(option, "storedist") => self.stores_distance = true,
            [member, rest @ ..] if !from_point && is(option, "frommember") => {
                self.center_on(index, member)?;
                after = rest;
            }
            [longitude, latitude, rest @ ..] if !self.from_member && is(option, "fromlonlat") => {
                (self.center, after) = (Some(parse_point(longitude, latitude)?), rest);
            }
            [radius, unit, rest @ ..] if is_box != Some(true) && is(option, "byradius") => {
                (self.shape, after) = (Some(parse_circle(radius, unit)?), rest);
            }
            [width, height, unit, rest @ ..] if is_box != Some(false) && is(option, "bybox") => {
                (self.shape, after) = (Some(parse_box(width, height, unit)?), rest);
            }
            _ => return Err(CommandError::Syntax),
        }
        Ok(after)
    }

    fn check(&self, form: Form, command: &[u8]) -> Outcome {
        let is_search = form == Form::Search;
        let lacks =
            |choice| format!("ERR exactly one of {choice} can be specified for {}", printable(command));
        if self.destination.is_some() && self.details() > 0 {
            let storing = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            Err(format!("ERR {storing} is not compatible with WITHDIST, WITHHASH and WITHCOORD options")
                .into())
        } else if is_search && self.center.is_none() && !self.from_member {
            Err(lacks("FROMMEMBER or FROMLONLAT").into())
        } else if is_search && self.shape.is_none() {
            Err(lacks("BYRADIUS and BYBOX").into())
        } else if self.any && self.count.is_none() {
            Err("ERR the ANY argument requires COUNT argument".into())
        } else {
            Ok(())
        }
    }
}
